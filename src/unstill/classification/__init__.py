"""Label tracked objects as person, vehicle or animal, by running an object detector on a few crops of each."""
