"""A backend for each library that the switch serves.

A backend has ``serve(module, undo)``, which puts *handlers* in front of the library's functions.
Before each change, it appends to `undo` a step that reverses it and is safe to run early or twice.

A handler takes a call's arguments and returns the result, or else a string: the reason to pass the
call on to the library's own code. It passes on every call that the library would refuse, so errors
stay the library's. A *probe* runs the library and our kernel on a small input, and compares them.
"""
