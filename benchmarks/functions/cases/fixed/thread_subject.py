def thread_subject(subject, marker="Re:"):
    """A mail's subject without the reply markers that have piled up in front."""
    subject = subject.strip()
    while marker and subject.startswith(marker):
        subject = subject[len(marker) :].lstrip()
    return subject
