"""The pages in a browser: one WSGI app, which only reads."""
