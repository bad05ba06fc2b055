"""Downloads Whisper tiny, and writes it as ONNX: python export.py FOLDER"""

import sys

from optimum.exporters.onnx import main_export

if __name__ == "__main__":
    task = "automatic-speech-recognition-with-past"
    main_export("openai/whisper-tiny", sys.argv[1], task=task, dtype="fp32", do_validation=False)
