"""From a track's own unit to seconds. Frame numbers and rates stop here.

What a file leaves open is settled by the user's word, or by the recordings of all the files of its form in its folder,
or by the data set that the user named. What these leave in doubt is refused.
"""
