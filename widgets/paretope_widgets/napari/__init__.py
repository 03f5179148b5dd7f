"""The napari plugin. `napari.yaml` lists its reader, dock widget and sample data."""
