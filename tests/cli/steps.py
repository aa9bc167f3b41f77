def log(message="hello", **more):
    return {"type": "log", "with": {"message": message}, **more}


def shell(script, **more):
    return {"type": "shell.run", "with": {"script": script}, **more}


def end(**settings):
    return {"type": "flow.end", "with": settings}
