"""Write the LaTeX definitions of every measured value."""

import sys

from shiftproof.plots import article
from shiftproof.replication import storage

output_path, *outcome_paths = sys.argv[1:]
outcomes = storage.load_pickles_by_stem(outcome_paths)
storage.save_text(article.build_definitions(outcomes), output_path)
