SUGGESTED_MODEL = "cross-encoder/nli-deberta-v3-base"
ENTAILMENT_HELP = f"make the fidelity gate stricter with this model, such as {SUGGESTED_MODEL}"
