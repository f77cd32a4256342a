"""What a fundus photograph shows besides where its vessels are. Arrays in, arrays out."""
