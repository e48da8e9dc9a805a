"""The options of the HTTP server."""

import dataclasses

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

KEY_VARIABLE = "LOCKSTEP_API_KEY"


@dataclasses.dataclass(frozen=True)
class ServerOptions(Section):
    """The server."""

    host: str = option("127.0.0.1", "The address to listen on. 0.0.0.0 lets other machines connect.")
    public: bool = option(False, "Let other machines use the server without a key.")
    port: int = option(5000, "The port to listen on; 0 takes a free one.", minimum=0, maximum=65535)
    max_characters: int = option(20_000, "The most characters in a request. More get status 413.", minimum=1)
    max_queued_characters: int = option(
        200_000, "The most characters waiting or being translated. A request beyond them gets status 429.", minimum=1
    )
    allow_origin: tuple[str, ...] = option((), "A web site whose scripts may call the server, or * for any.")

    def check(self) -> None:
        if not self.host:
            raise UserError("--host is empty. Give 127.0.0.1 for this machine only, or 0.0.0.0 for every machine.")
        if self.max_queued_characters < self.max_characters:
            raise UserError(
                f"--max_characters={self.max_characters} is more than --max_queued_characters, so the largest request "
                "would never fit. Raise that too."
            )
