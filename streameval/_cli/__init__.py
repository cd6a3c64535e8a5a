"""The command line. It reads files and streams, and leaves all arithmetic to the library."""
