from surgformer_hf.results.clips.key import ClipKey


def read_key(clips):
    """The cases' names, by their codes."""
    return {code: case.name for code, case in ClipKey.beside(clips).cases.items()}
