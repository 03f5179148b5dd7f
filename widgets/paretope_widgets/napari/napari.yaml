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
      # Any name may be a reader plugin's, and `get_reader` declines the others. But napari asks the
      # user to choose between all plugins whose patterns match, before it calls any. So these match
      # every name that does not end like a picture's: tif, tiff, png, jpg or jpeg.
      filename_patterns:
        ["*[!fg]", "*[!if]f", "*[!t]if", "*[!i]ff", "*[!t]iff",
         "*[!enp]g", "*[!p]ng", "*[!j]pg", "*[!p]eg"]
      accepts_directories: true
  widgets:
    - command: paretope.dock
      display_name: Archetypes
  sample_data:
    - command: paretope.sample
      key: tissue
      display_name: Simulated tissue
