name: paretope
display_name: paretope
categories: ["Visualization", "Annotation"]
contributions:
  commands:
    - id: paretope.read
      title: Open cells with positions
      python_name: paretope_widgets.napari.reader:get_reader
    - id: paretope.dock
      title: Archetypes in tissue
      python_name: paretope_widgets.napari.dock:Dock
    - id: paretope.sample
      title: Open a simulated tissue
      python_name: paretope_widgets.napari.reader:sample
  readers:
    - command: paretope.read
      filename_patterns: ["*.zarr", "*.h5ad"]
      accepts_directories: true
  widgets:
    - command: paretope.dock
      display_name: Archetypes
  sample_data:
    - command: paretope.sample
      key: tissue
      display_name: Simulated tissue
