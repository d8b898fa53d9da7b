"""Mark notebooks: a whole class's for an instructor, or a learner's own."""
