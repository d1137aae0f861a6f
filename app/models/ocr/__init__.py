"""OCR. RapidOCR finds the lines and reads Latin, Chinese and Japanese, and Tesseract reads the other scripts."""
