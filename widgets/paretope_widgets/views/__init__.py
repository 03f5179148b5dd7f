"""The built-in views, one a file, each with the plots that only its plugin's tables suit."""
