"""Groups what users asked, in any language and with no model."""
