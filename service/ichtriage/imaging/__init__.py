"""From DICOM to a head in Hounsfield units. No database, no network."""
