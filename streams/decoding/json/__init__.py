"""The reader of JSON, which also looks into JSON that another format holds as text."""
