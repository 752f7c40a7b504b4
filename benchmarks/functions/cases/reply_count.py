from dataclasses import dataclass, field


@dataclass(frozen=True)
class Comment:
    author: str
    replies: tuple["Comment", ...] = field(default_factory=tuple)


def reply_count(comment: Comment) -> int:
    """All the replies below a comment, however deep."""
    return sum(1 + reply_count(reply) for reply in comment.replies)
