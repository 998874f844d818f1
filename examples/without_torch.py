"""Answer with an exported model, where PyTorch is not installed.

vkmn export fast --out fast-onnx
python examples/without_torch.py fast-onnx photo.jpg "Who made this?" [facts.csv]
"""

import sys

import vkmn

# Make these imports fail, as they do where the packages are not installed.
sys.modules.update(dict.fromkeys(["torch", "transformers", "openvino"]))

model, image_path, question, *facts = sys.argv[1:]
answer = vkmn.load(model, facts).ask(image_path, question)
print(f"{answer.answer} ({answer.confidence:.0%})")
for fact in answer.facts:
    print(f"  {fact.subject}, {fact.relation}, {fact.object}")
