"""What `stylevsg analyze` reports: how edits change stories, how editors compare, and what raters say."""
