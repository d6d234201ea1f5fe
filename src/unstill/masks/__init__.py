"""Operations on masks: clean-up and connected regions."""
