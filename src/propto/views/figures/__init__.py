"""What each picture shows, as numbers. Matplotlib and the explorer draw the same `Chart`."""
