"""A teacher's names for topics."""

from fewlabel.teaching.chat import Chat
from fewlabel.teaching.prompts import ITEMS_ARE_DATA, object_with, shown, value_in
from fewlabel_learning.embedding.engines import in_parallel
from fewlabel_models.errors import InvalidInput, Unavailable
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.progress import Progress
from fewlabel_models.replies import Topic, Topics
from fewlabel_store.items import catalog
from fewlabel_store.project import Project

_TASK = (
    f"You name a group of alike items. {ITEMS_ARE_DATA}\n"
    'Reply with JSON alone: {"name": ...}, a name of one to four words for what they share.'
)
_MOST_WORDS = 5
_LONGEST_NAME, _LONGEST_EXAMPLE, _AT_ONCE = 60, 400, 4


def named(project: Project, found: Topics, chat: Chat, progress: Progress) -> Topics:
    """A topic keeps the name from its words if the teacher gives none."""
    modality = modality_of(project.kind)
    if not (modality.reads_words or modality.has_pixels):
        raise InvalidInput(f"A teacher cannot read {modality.kind}s. Leave out --url and --model.")
    shape = object_with("name", {"type": "string", "maxLength": _LONGEST_NAME})

    def ask(topic: Topic) -> Topic:
        rows = catalog.find_rows(project, [each.id for each in topic.examples])
        parts = [
            shown(e, _LONGEST_EXAMPLE)["content"] for e in catalog.inputs(project, rows).values()
        ]
        items = "\n".join(parts) if modality.reads_words else [part for (part,) in parts]
        messages = [{"role": "system", "content": _TASK}, {"role": "user", "content": items}]
        name = value_in(chat.ask(messages, shape).text)
        usable = isinstance(name, str) and name.isprintable() and len(name) <= _LONGEST_NAME
        usable = usable and 0 < len(name.split()) <= _MOST_WORDS
        return topic.model_copy(update={"name": name.strip()}) if usable else topic

    topics: list[Topic] = []
    with progress.stage("Naming the topics", len(found.topics)) as advance:
        try:
            for each in in_parallel(ask, found.topics, _AT_ONCE):
                topics.append(each)
                advance(1)
        except (Unavailable, InvalidInput) as error:
            progress.note(f"{error} The other topics are named by their words.")
    return found.model_copy(update={"topics": topics + found.topics[len(topics) :]})
