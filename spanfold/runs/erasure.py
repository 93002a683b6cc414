"""Deleting all of one user's runs."""

from functools import partial

from spanfold.errors import ConflictError
from spanfold.ingest.workers import Workers
from spanfold.mapping.extract import user_as_stored
from spanfold.mapping.scalars import MAX_LABEL_CHARS
from spanfold.runs.deletion import Deletion
from spanfold.runs.remapping import Remapping


class Erasure:
    def __init__(self, deletion: Deletion, remapping: Remapping, workers: Workers) -> None:
        self._deletion = deletion
        self._remapping = remapping
        self._workers = workers

    def erase(self, workspace: str, user_id: str) -> int:
        """Returns how many runs that was. The id may be given as it was sent, or as it was masked."""
        if left := self._remapping.share_left:
            raise ConflictError(
                f"stored runs are being mapped again after an upgrade ({1 - left:.0%} done), and "
                f"until then some "
                "do not show their user: try again when that has ended"
            )
        spellings = user_id[:MAX_LABEL_CHARS], self._workers.run(partial(user_as_stored, user_id))
        return self._deletion.delete_matching(workspace, "user_id", *spellings)
