"""Reading values out of a document. Nothing here knows of crawling."""
