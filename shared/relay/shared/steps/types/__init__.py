"""The declarations. Every StepType at the top level of a module here is in the catalogue."""
