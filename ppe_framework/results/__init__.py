"""What a result is made of, and what can be done with one.

Imports run one way: `record`; `storage` and `display`; `propagation`; `calibration`, `plots`,
`reports` and `files`; the `result` that offers them all; and then `choice`, `sets` and `groups`.
"""
