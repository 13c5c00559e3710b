from enum import StrEnum


class Window(StrEnum):
    BRAIN = "brain"
    SUBDURAL = "subdural"
    STROKE = "stroke"
    BONE = "bone"


LEVEL_AND_WIDTH_HU = {
    Window.BRAIN: (40, 80),
    Window.SUBDURAL: (75, 215),
    Window.STROKE: (35, 35),
    Window.BONE: (600, 2800),
}
