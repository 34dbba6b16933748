"""From text to a `Problem`: what the command line and study files share."""
