"""From books, story files and photos to a prepared dataset."""
