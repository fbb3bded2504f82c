"""The page of `stylevsg serve`: tell, edit and rate stories in a browser. It needs the `web` extra."""
