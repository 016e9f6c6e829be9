"""Compact notation for annotated test sentences."""

from xparse import Arc, Sentence, Word


def build_annotated_tree(text, sentence_id=None):
    """Return the tree of `text`: words such as `她/PRON/2/nsubj/NE=O`, where MISC is optional."""
    words = []
    for form, upos, head, label, *misc in (word.split("/") for word in text.split()):
        arcs = () if head == "_" else (Arc(int(head), label),)
        words.append(Word(form, upos=upos, arcs=arcs, misc=misc[0] if misc else "_"))
    return Sentence(words, extra_lines=((0, f"# sent_id = {sentence_id}"),) if sentence_id else ())


def set_deps(sentence, text):
    """Set the DEPS of each word of `sentence` from the space-separated `text`, and return it."""
    for word, deps in zip(sentence, text.split(), strict=True):
        word.unused_columns = (deps,)
    return sentence


def write_treebank(path, *sentences):
    path.write_text("".join(map(str, sentences)), "utf-8")
    return path
