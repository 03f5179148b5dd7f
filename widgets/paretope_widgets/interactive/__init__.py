"""What the Jupyter panels and the napari dock share, with no toolkit of either."""
