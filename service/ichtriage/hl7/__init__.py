"""HL7 v2: orders, reports and patient updates in; alerts out."""
