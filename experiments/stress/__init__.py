"""`salf stress`: what rewording costs any detector. `running.run_stress` is the way in."""
