SUGGESTED_MODEL = "cross-encoder/nli-deberta-v3-base"
ENTAILMENT_HELP = f"the fidelity gate's model, or none (default: {SUGGESTED_MODEL}, if PyTorch is installed)"
