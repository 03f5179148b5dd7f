"""Principal components: the paper's, and the default ones that are free of sequencing depth."""
