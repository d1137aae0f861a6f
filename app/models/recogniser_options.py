"""Which models recognise words."""

SPEECH_MODEL = "openai/whisper-small"
SPEECH_REVISIONS = {
    SPEECH_MODEL: "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}
