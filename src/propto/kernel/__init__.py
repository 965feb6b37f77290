"""Prior times likelihood, split by algebra into statistics, bounds and a remainder."""
