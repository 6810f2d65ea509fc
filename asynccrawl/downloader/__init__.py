"""Getting pages: the rules of the web around a Downloader that sends one hop."""
