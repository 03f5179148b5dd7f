"""The output of instruments and aligners, as they or GEO lay it out."""
