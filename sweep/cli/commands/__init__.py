"""One module for each command or group of commands. Each defines a Typer named `app`."""
