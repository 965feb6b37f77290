"""Finding a multilevel model in a remainder, and handing it to `engines.latent`."""
