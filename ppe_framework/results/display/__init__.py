"""Numbers and names as they are shown: in text, HTML, data frames and spreadsheets."""
