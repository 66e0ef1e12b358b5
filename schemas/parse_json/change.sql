UPDATE timetable SET body = replace(body, 'Zoo', 'Aquarium');
