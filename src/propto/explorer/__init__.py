"""The local web app behind `propto explore`. Only `canvas`, `page` and `server` know Bokeh."""
