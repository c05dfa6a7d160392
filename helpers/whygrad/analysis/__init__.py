"""Questions that many checks ask of the record: where was this cut? What is it called?"""
