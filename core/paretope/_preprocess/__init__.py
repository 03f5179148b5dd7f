"""Variable genes, PCA and the number of dimensions, from sums over blocks.

The results equal scanpy's, which the tests check. scanpy itself would need a normalised copy
of the matrix, and one covariance matrix here also serves the shuffles and the gene folds.
"""
