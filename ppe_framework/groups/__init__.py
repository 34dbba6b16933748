"""Problems with groups, as small problems in what the groups share. See docs/groups.md."""
