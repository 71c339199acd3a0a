"""Drawing few-shot tasks, and measuring a learner on them."""
